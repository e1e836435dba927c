{{/* Takes the root and the name of a file, and gives its objects in the release's namespace, as JSON. */}}
{{- define "capve.objects" }}
  {{- $root := first . }}
  {{- $objects := list }}
  {{- range $root.Files.Get (last .) | splitList "\n---\n" }}
    {{- $objects = append $objects (fromYaml .) }}
  {{- end }}
  {{- toJson $objects | replace "capve-system" $root.Release.Namespace }}
{{- end }}
