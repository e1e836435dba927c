{{- /* The objects of config/prometheus. All but the alerts and the dashboard serve the ServiceMonitor. */}}
{{- $metrics := .Values.metrics }}
{{- $wanted := dict "PrometheusRule" .Values.alerts.enabled "ConfigMap" .Values.dashboard.enabled "ServiceMonitor" $metrics.serviceMonitor }}
{{- range include "capve.objects" (list $ "files/monitoring.yaml") | fromJsonArray }}
  {{- if and $metrics.labels (hasPrefix "monitoring.coreos.com/" .apiVersion) }}
    {{- $_ := set .metadata "labels" $metrics.labels }}
  {{- end }}
  {{- if and $metrics.insecure (eq .kind "ServiceMonitor") }}
    {{- $_ := set .spec "endpoints" (list (pick (first .spec.endpoints) "port")) }}
  {{- end }}
  {{- if ternary (get $wanted .kind) (and $metrics.serviceMonitor (not $metrics.insecure)) (hasKey $wanted .kind) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
