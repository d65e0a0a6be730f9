# yaml-language-server: $schema={{ schema }}
# Look it over with `abreast check plan.yaml`, and start it with `abreast run plan.yaml`.

goal: Find work that can be done in parallel

{% for part in parts %}
{{ part }}
{% endfor %}
units:
  # With no `writes`, a unit is read-only. Replace this one with your own.
  - label: survey
    prompt: |
      Read this project, and propose three small improvements that share no file.
      Success: each has a line on what to do, and the paths that it would change.

  # Units that write different paths run at the same time.
  # - label: export
  #   prompt: |
  #     Add CSV export. Success: a new test exports a report and reads it back.
  #   writes: ["src/export", "tests/export"]
