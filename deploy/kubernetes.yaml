# A run on the Dask Kubernetes operator: kubectl apply -f kubernetes.yaml
#
# It needs the operator, the image of the Dockerfile in a registry of yours, and a ReadWriteMany claim called
# allskyz-data that holds run.toml and the surveys. This Dask cluster has no TLS, so keep its namespace private.
#
# Tried: `allskyz run --scheduler` against Dask worker processes on one machine.
# Not tried: this manifest. No Kubernetes has read it.

apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: allskyz
spec:
  worker:
    replicas: 32
    spec:
      containers:
        - name: worker
          image: allskyz:latest
          command: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, "0"]
          resources:
            limits: {cpu: "1", memory: 2Gi}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: allskyz-data}}]
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: allskyz:latest
          command: [dask, scheduler, --no-dashboard]
          ports: [{name: tcp-comm, containerPort: 8786}]
          resources:
            limits: {cpu: "1", memory: 2Gi}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: allskyz-data}}]
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: allskyz, dask.org/component: scheduler}
      ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: allskyz-driver
spec:
  backoffLimit: 6  # each new attempt resumes
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: driver
          image: allskyz:latest
          command: [allskyz, run, /data/run.toml, --scheduler, "tcp://allskyz-scheduler:8786"]
          resources:
            limits: {cpu: "1", memory: 4Gi}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: allskyz-data}}]
