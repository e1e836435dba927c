{{/* Changes the Deployment `.object` by `.values`, and mounts the Secret `.certificate` if there is one. */}}
{{- define "capve.deployment" }}
  {{- $values := .values }}
  {{- $credentials := $values.credentials }}
  {{- $pod := .object.spec.template.spec }}
  {{- $manager := first $pod.containers }}
  {{- $_ := set .object.spec "replicas" $values.replicas }}
  {{- $_ = set $manager "image" (printf "%s:%s" $values.image.repository $values.image.tag) }}
  {{- $_ = set $manager "imagePullPolicy" $values.image.pullPolicy }}
  {{- $_ = set $manager "resources" (default $manager.resources $values.resources) }}
  {{- $_ = set $pod "tolerations" (concat $pod.tolerations $values.tolerations) }}
  {{- with $values.nodeSelector }}{{ $_ = set $pod "nodeSelector" . }}{{ end }}
  {{- with $values.affinity }}{{ $_ = set $pod "affinity" . }}{{ end }}
  {{- range $values.image.pullSecrets }}
    {{- $_ = set $pod "imagePullSecrets" (append (default list $pod.imagePullSecrets) (dict "name" .)) }}
  {{- end }}
  {{- with .certificate }}{{ $_ = set (first $pod.volumes).secret "secretName" . }}{{ end }}

  {{- /* Of a flag that is given twice, the last counts. */}}
  {{- $args := $manager.args }}
  {{- with $values.logLevel }}{{ $args = append $args (printf "--v=%d" (int .)) }}{{ end }}
  {{- with $credentials.existingSecret }}{{ $args = append $args (print "--credentials-secret=" .) }}{{ end }}
  {{- if $values.metrics.insecure }}{{ $args = append $args "--insecure-diagnostics=true" }}{{ end }}

  {{- /* These go into the chart's Secret if it has one, and else hold over the user's. */}}
  {{- if not $credentials.url }}
    {{- with $credentials.fingerprint }}{{ $args = append $args (print "--proxmox-fingerprint=" .) }}{{ end }}
    {{- if $credentials.insecure }}{{ $args = append $args "--proxmox-insecure" }}{{ end }}
    {{- with $values.rootCA }}
      {{- $_ = set $manager "env" (append $manager.env (dict "name" "PROXMOX_ROOT_CA" "value" .)) }}
    {{- end }}
  {{- end }}
  {{- $_ = set $manager "args" (concat $args $values.extraArgs) }}
{{- end }}
