# Proves every night that a cluster still trains. The secret's account needs what `seatrial rbac check` prints.
# Its context must have the name that the stack gives in cluster.context.
name: nightly check
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt  # which names seatrial by its git URL and a commit
      - name: Check
        env:
          CLUSTER: ${{ secrets.KUBECONFIG }}
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
        run: |
          printf '%s\n' "$CLUSTER" > "$KUBECONFIG"
          seatrial check --stack production --require dns --format markdown --bundle bundle.json >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: bundle
          path: bundle.json
