# yaml-language-server: $schema={{ schema }}
# Every run in this repository starts from these settings. Any key of a plan but `units` may go here.
# Look them over with `abreast check abreast.yaml`, and commit them.
