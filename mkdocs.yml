# pip install ".[docs]", and then `mkdocs serve`.
site_name: superred
# The whole clone, so that one relative link works both here and in a repository's viewer.
docs_dir: .
site_dir: ../superred-site
use_directory_urls: false
exclude_docs: |
  /*
  !/README.md
  !/ASSUMPTIONS.md
  !/CHANGELOG.md
  !/docs/
  !/examples/
  !/assets/
  !/search/
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: { permalink: true }

plugins:
  - search
  - same-dir
  - mkdocstrings:
      handlers:
        python:
          paths: [., targets, optimizers, security_claims]
          options:
            preload_modules: [superred_targets]
            heading_level: 3
            show_root_heading: true
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            # An attrs class has no __init__ in its source. tests/test_reference.py holds the names to the signatures.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false, returns_multiple_items: false }

nav:
  - Home: README.md
  - Audit a model:
      - docs/walkthrough.md
      - docs/findings.md
      - docs/inputs.md
      - docs/elsewhere.md
      - docs/logs.md
      - docs/networks.md
      - docs/notes.md
      - docs/outcomes.md
      - docs/audit.md
      - docs/harden.md
      - docs/review.md
      - docs/monitor.md
      - docs/strict.md
      - docs/install.md
  - Test a language model:
      - docs/assistant.md
      - docs/cases.md
      - docs/text.md
      - docs/models.md
      - docs/agentharm.md
      - docs/drugbench.md
      - docs/bridges.md
      - docs/agent-audit.md
      - docs/runs.md
  - Extend superred:
      - docs/controller.md
      - docs/tutorial.md
      - docs/attackers.md
      - docs/checks.md
      - docs/plugins.md
      - docs/architecture.md
  - Reference:
      - docs/options.md
      - The audit: docs/reference/audit.md
      - Checks and adapters: docs/reference/checks.md
      - The controller: docs/reference/controller.md
      - Language models: docs/reference/language.md
      - docs/benchmarks.md
      - ASSUMPTIONS.md
      - CHANGELOG.md
