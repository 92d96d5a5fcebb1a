site_name: SteadyRL
theme: readthedocs
nav:
  - tutorial.md
  - recipes.md
  - models.md
  - planning.md
  - learning.md
  - command-line.md
  - adapters.md
  - saving.md
  - scaling.md
  - published-planners.md
  - weights.md
  - Results:
      - planning-results.md
      - learning-results.md
      - benchmarks.md
      - reproduction.md
  - architecture.md
  - reference.md
validation:
  links:
    not_found: info # some lead to examples/, and tests/test_docs.py checks them all
    anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members: false
            heading_level: 3
