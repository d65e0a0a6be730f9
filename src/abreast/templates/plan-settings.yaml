{{ settings }}
{% if not gated %}
# No test command was found. Name one here: without gates, nothing is verified.
# gates: [make test]

{% endif %}
# Ignored files that a new worktree needs.
# copy: [.env]
