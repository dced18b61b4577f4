name: Tests

on: [push, pull_request]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tox:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          # One job runs the environments that need only one Python.
          - python: "3.11"
            arguments: --skip-env 'py312|py313|py314'
          - python: "3.12"
            arguments: -e py312 -- vyre_core/tests vyre_cpu/tests tests
          - python: "3.13"
            arguments: -e py313 -- vyre_core/tests vyre_cpu/tests tests
          - python: "3.14"
            arguments: -e py314 -- vyre_core/tests vyre_cpu/tests tests
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install an OpenCL driver
        run: sudo apt-get update && sudo apt-get install --yes pocl-opencl-icd
      - run: python -m pip install tox
      - run: python -m tox run --skip-missing-interpreters false ${{ matrix.arguments }}
