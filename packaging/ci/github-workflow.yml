# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# An example for other projects: copy it to .github/workflows/, and set the repository variable
# RXE_CPP_URL to the git address of rxe-cpp.
name: RDMA tests

on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:13
      options: --privileged # for mount namespaces and /dev/kvm
    strategy:
      matrix:
        kernel: ["6.12", "7.3"]
        loss: ["0", "1"]
    steps:
      - name: Install git
        run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - name: Get the rig
        env:
          RXE_CPP_URL: ${{ vars.RXE_CPP_URL }}
        run: |
          git clone --depth 1 "$RXE_CPP_URL" /opt/rxe-cpp
          /opt/rxe-cpp/scripts/setup --guest-only
      - name: Build, then test on two connected devices
        env:
          KERNEL: ${{ matrix.kernel }}
          LOSS: ${{ matrix.loss }}
        run: /opt/rxe-cpp/scripts/guest --kernel "$KERNEL" --loss "$LOSS" --prepare make -- make check
