{{- /* The objects of install.yaml, changed by the values. */}}
{{- $namespace := .Release.Namespace }}
{{- $webhooks := .Values.webhooks }}
{{- $authority := $webhooks.caBundle | b64enc }}
{{- $name := $webhooks.existingSecret }}
{{- if ne (empty $webhooks.existingSecret) (empty $webhooks.caBundle) }}
  {{- fail "webhooks.existingSecret and webhooks.caBundle go together: set both, or neither" }}
{{- end }}

{{- if not (or $webhooks.certManager $authority) }}
  {{- /* cert-manager leaves its own Secret behind, which Helm would not take over. */}}
  {{- $name = "capve-webhook-chart-cert" }}
  {{- $data := (lookup "v1" "Secret" $namespace $name).data }}
  {{- if not $data }}
    {{- $host := printf "capve-webhook-service.%s.svc" $namespace }}
    {{- $issuer := genCA "capve" 3650 }}
    {{- $pair := genSignedCert "capve" nil (list $host) 3650 $issuer }}
    {{- $data = dict "ca.crt" (b64enc $issuer.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
  {{- end }}
  {{- $authority = get $data "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}

{{- range include "capve.objects" (list $ "files/install.yaml") | fromJsonArray }}
  {{- if eq .kind "Deployment" }}
    {{- include "capve.deployment" (dict "object" . "values" $.Values "certificate" $name) }}
  {{- end }}
  {{- $injection := "cert-manager.io/inject-ca-from" }}
  {{- if and $authority (hasKey (default dict .metadata.annotations) $injection) }}
    {{- $_ := unset .metadata.annotations $injection }}
    {{- range default (list (dig "spec" "conversion" "webhook" dict .)) .webhooks }}
      {{- $_ = set .clientConfig "caBundle" $authority }}
    {{- end }}
  {{- end }}
  {{- if not (or (eq .kind "Namespace") (and $authority (hasPrefix "cert-manager.io/" .apiVersion))) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
