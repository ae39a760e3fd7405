# Runs filehash over the claim "files", which must exist, with its queue in SQLite on a claim of its own.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: filehash-state
spec:
  accessModes: [ReadWriteOnce] # SQLite needs a block volume, never a network share.
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: filehash
spec:
  # A SQLite queue belongs to one machine. With the queue on SQL Server, add replicas and roll them.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: filehash}
  template:
    metadata:
      labels: {app: filehash}
    spec:
      # Keep this 5 s above -ShutdownTimeoutSeconds, so that the job has released its work before SIGKILL.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: job
          image: registry.example.com/filehash:v0.1.0
          args: [
            -Directory, /files,
            -Database, /state/filehash.db,
            -Interval, "300",
            -HealthAddress, ":8080",
            -ShutdownTimeoutSeconds, "25",
            -LogLevel, info,
            -LogFormat, json,
          ]
          ports:
            - {name: health, containerPort: 8080}
          # /healthz depends on nothing outside the process, so a database's outage restarts no pod.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # /readyz fails until an Init has succeeded, which holds back a rollout with bad settings.
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /files, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: files
          persistentVolumeClaim: {claimName: files, readOnly: true}
        - name: state
          persistentVolumeClaim: {claimName: filehash-state}
        - name: tmp
          emptyDir: {}
