# Two workers behind a service. Push the image where your cluster can pull it, name
# it below, and then:
#
#   kubectl create secret generic spillway --from-literal=SPILLWAY_REDIS=redis://… \
#     --from-literal=ADMIN_TOKEN=… --from-literal=MONITOR_TOKEN=…
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: spillway
data:
  spillway.yaml: |
    listen: 0.0.0.0:7480
    tokens:
      - {role: admin, secret: "${ADMIN_TOKEN}"}
      - {role: monitor, secret: "${MONITOR_TOKEN}"}
    queues:
      sms:
        type: sms
        rate: 10/s
        send:
          log: {} # put your provider here: see docs/senders.md
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spillway
spec:
  replicas: 2
  selector:
    matchLabels: {app: spillway}
  template:
    metadata:
      labels: {app: spillway}
    spec:
      terminationGracePeriodSeconds: 35 # longer than shutdown_timeout
      enableServiceLinks: false
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: spillway
          args: [--config, /etc/spillway/spillway.yaml, --log-format, json]
          envFrom:
            - secretRef: {name: spillway}
          ports:
            - {name: http, containerPort: 7480}
          # Liveness ignores Redis: a worker waits out an outage, and a restart would not help.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          # There is no CPU limit, since a throttled worker misses its slots.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: config, mountPath: /etc/spillway}
      volumes:
        - name: config
          configMap: {name: spillway}
---
apiVersion: v1
kind: Service
metadata:
  name: spillway
spec:
  selector: {app: spillway}
  ports:
    - {name: http, port: 7480, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spillway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: spillway}
