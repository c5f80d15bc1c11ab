site_name: bayeskit
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions: [tables, fenced_code, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            separate_signature: true
            inherited_members: true
            members_order: source
            heading_level: 3
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - How to:
      - files.md
      - declaring.md
      - families.md
      - mixed.md
      - likelihoods.md
      - kinds.md
      - estimating.md
      - posteriors.md
      - priors.md
      - closed-forms.md
      - confidence.md
      - planning.md
      - comparing.md
      - saving.md
      - command.md
      - from-pymc.md
  - Coming from:
      - coming-from-r.md
      - coming-from-bambi.md
  - Reference:
      - reference.md
      - limits.md
      - benchmarks.md
      - architecture.md
      - extending.md
