{{- with .Values.credentials }}
  {{- if and .existingSecret .url }}
    {{- fail "credentials.existingSecret cannot be used with credentials.url: remove one of them" }}
  {{- else if or .url .token .secret }}
apiVersion: v1
kind: Secret
metadata:
  name: capmox-manager-credentials
  namespace: {{ quote $.Release.Namespace }}
data:
  url: {{ required "credentials.url is missing: set it" .url | b64enc | quote }}
  token: {{ required "credentials.token is missing: set it" .token | b64enc | quote }}
  secret: {{ required "credentials.secret is missing: set it" .secret | b64enc | quote }}
  insecure: {{ toString .insecure | b64enc | quote }}
  fingerprint: {{ b64enc .fingerprint | quote }}
  root_ca: {{ b64enc $.Values.rootCA | quote }}
  {{- end }}
{{- end }}
