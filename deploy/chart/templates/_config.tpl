{{/* JSON's strings, numbers and lists are TOML's too, and a table of labels becomes a list. */}}
{{- define "perfkit.config" -}}
{{- $keys := dict }}
{{- range $key, $value := omit .Values.sink "secret" }}
{{- if $value }}{{ $_ := set $keys $key $value }}{{ end }}
{{- end }}
{{- if not $keys }}{{ $_ := set $keys "store" "/var/lib/perfkit/store" }}{{ end }}
{{- with .Values.podLabels }}{{ $_ := set $keys "pod-labels" . }}{{ end }}
{{- range $key, $value := merge $keys .Values.config }}
{{- if kindIs "map" $value }}
{{- $pairs := list }}
{{- range $name, $text := $value }}{{ $pairs = append $pairs (printf "%s=%v" $name $text) }}{{ end }}
{{- $value = $pairs }}
{{- end }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
