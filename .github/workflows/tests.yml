# Untried: actionlint accepts this file, but it has never run, and nor has superred on macOS or Windows.
name: Tests (untried)

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      OMP_NUM_THREADS: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install bubblewrap, and let it make user namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install OpenMP for XGBoost and LightGBM
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install -e ".[test,lint]"
      - run: python -m pytest -n auto
      - name: Lint and check types
        if: runner.os == 'Linux' && matrix.python == '3.11'
        run: |
          ruff check .
          ruff format --check .
          mypy
