# A sound RayJob: two actors fit a line, each to its half of the data, and the driver averages their gradients.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: ray-line
spec:
  entrypoint: python -c 'import os; exec(os.environ["PROGRAM"])'
  shutdownAfterJobFinishes: true  # Kueue takes no other RayJob
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: 2.54.0
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # no actor runs in the head
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.54.0-py311-cpu
              resources:
                requests: {cpu: 250m, memory: 1536Mi}
                limits: {cpu: "2", memory: 3Gi}
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - name: PROGRAM
                  value: |
                    import time
                    import numpy as np
                    import ray

                    @ray.remote(num_cpus=1)
                    class Shard:
                        def __init__(self, seed):
                            x = np.random.default_rng(seed).normal(size=256)
                            self.inputs, self.targets = np.column_stack([x, np.ones(256)]), 3 * x + 1

                        def gradient(self, weights):
                            errors = self.inputs @ weights - self.targets
                            return np.mean(errors**2), 2 * self.inputs.T @ errors / len(errors)

                    ray.init()
                    shards, weights = [Shard.remote(seed) for seed in range(2)], np.zeros(2)
                    for step in range(1, 41):
                        losses, gradients = zip(*ray.get([shard.gradient.remote(weights) for shard in shards]))
                        weights = weights - 0.1 * np.mean(gradients, axis=0)
                        print(f"step {step} loss {np.mean(losses):.6f}", flush=True)
                        time.sleep(0.5)
                    print(f"trained: y = {weights[0]:.2f}x + {weights[1]:.2f}")
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: rayproject/ray:2.54.0-py311-cpu
                resources:
                  requests: {cpu: 250m, memory: 512Mi}
                  limits: {cpu: "2", memory: 2Gi}
