word: default
pools: [every-disk]
limits: {cpu: 1, memory: 1}
