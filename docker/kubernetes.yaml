# One server on one GPU. Set the image, then:
#
#   openssl rand -hex 32 >token
#   kubectl create secret generic warpfold --from-file=tokens=token
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warpfold
  labels:
    app.kubernetes.io/name: warpfold
spec:
  # A resident array lives in one pod, so a second replica would not know its name.
  replicas: 1
  # An old pod gives up its GPU first. Otherwise an update never ends on a cluster with none to spare.
  strategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warpfold
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warpfold
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      # Longer than the pause before the stop (5) and the drain (10) together.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # The links' WARPFOLD_* variables would share a prefix with the server's settings.
      enableServiceLinks: false
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: warpfold:0.1.0
          env:
            # With `auto`, a broken driver would pass as a healthy CPU server.
            - name: WARPFOLD_BACKEND
              value: cuda
            # For the command line under `kubectl exec`.
            - name: WARPFOLD_CLIENT_TOKEN_FILE
              value: /secrets/tokens
          args: [--token-file=/secrets/tokens, --log-format=json, --drain-seconds=10]
          volumeMounts:
            - name: secrets
              mountPath: /secrets
              readOnly: true
          ports:
            - name: grpc
              containerPort: 50051
            - name: metrics
              containerPort: 9090
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
            limits:
              memory: 8Gi
              nvidia.com/gpu: 1
          # Over HTTP, because Kubernetes' gRPC probe cannot do TLS.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # New connections arrive until every node has dropped the pod from the Service.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: secrets
          secret:
            secretName: warpfold
            # 0440: the pod's fsGroup may read it.
            defaultMode: 288
---
apiVersion: v1
kind: Service
metadata:
  name: warpfold
  labels:
    app.kubernetes.io/name: warpfold
spec:
  selector:
    app.kubernetes.io/name: warpfold
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
