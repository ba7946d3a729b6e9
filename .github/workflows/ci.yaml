name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: make ${{ matrix.target }}, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: test, python: "3.11"}
          - {target: test, python: "3.12"}
          - {target: test, python: "3.13"}
          - {target: versions, python: "3.13"}
          - {target: upgrade, python: "3.13"}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # `make upgrade` installs the first release from the history
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements.lock
      - name: Let the tests run Berth in a user namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
        env:
          BERTH_TEST_BROWSER: google-chrome
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: logs-${{ matrix.target }}-${{ matrix.python }}
          path: test-logs

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag berth .
      - name: Run it as confined as the chart does
        run: >-
          docker run --rm --read-only --cap-drop ALL --volume "$PWD/examples:/examples:ro"
          berth check /examples/plugins.yaml
