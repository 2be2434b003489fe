# Runs your training tests on a new cluster. Make the project once, with: seatrial init --stack ci
name: training
on: pull_request
permissions:
  contents: read
jobs:
  train:
    runs-on: ubuntu-24.04  # which has Docker, kind and Pulumi
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt  # which names seatrial by its git URL and a commit
      - run: seatrial lint --offline --format github jobs/
      - run: exec seatrial ci --stack ci -- pytest tests/
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: seatrial
          path: results/
