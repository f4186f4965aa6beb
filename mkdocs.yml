# pip install ".[docs]", and then `.ci/site`. Zensical reads this file of MkDocs's.
site_name: superred
# The whole clone, so that one relative link works both here and in a repository's viewer.
docs_dir: .
use_directory_urls: false
exclude_docs: |
  /*
  !/README.md
  !/ASSUMPTIONS.md
  !/CHANGELOG.md
  !/docs/
  !/examples/
  __pycache__/

theme:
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
  - Index: docs/README.md
  - Tutorials:
      - docs/tutorials/walkthrough.md
      - docs/tutorials/tutorial.md
  - Guides:
      - docs/guides/install.md
      - Audit a model:
          - docs/guides/audit.md
          - docs/guides/threat.md
          - docs/guides/outcomes.md
          - docs/guides/logs.md
          - docs/guides/networks.md
          - docs/guides/notes.md
          - docs/guides/elsewhere.md
          - docs/guides/harden.md
          - docs/guides/review.md
          - docs/guides/monitor.md
      - Test a language model:
          - docs/guides/assistant.md
          - docs/guides/cases.md
          - docs/guides/text.md
          - docs/guides/agentharm.md
          - docs/guides/drugbench.md
          - docs/guides/bridges.md
          - docs/guides/agent-audit.md
      - Extend superred:
          - docs/guides/attackers.md
          - docs/guides/runs.md
          - docs/guides/checks.md
          - docs/guides/plugins.md
  - Reference:
      - docs/reference/findings.md
      - docs/reference/options.md
      - docs/reference/inputs.md
      - docs/reference/reports.md
      - docs/reference/models.md
      - docs/reference/controller.md
      - Python API:
          - The audit: docs/reference/api/audit.md
          - Checks and adapters: docs/reference/api/checks.md
          - The controller: docs/reference/api/controller.md
          - Language models: docs/reference/api/language.md
          - Helpers for plugins: docs/reference/api/helpers.md
      - CHANGELOG.md
  - Explanations:
      - docs/explanations/verdict.md
      - docs/explanations/strict.md
      - docs/explanations/benchmarks.md
      - docs/explanations/architecture.md
      - ASSUMPTIONS.md
