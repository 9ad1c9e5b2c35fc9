# One agent on each node, which watches every pod. docs/deploy.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetstack
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleetstack-agent
  namespace: fleetstack
data:
  agent.conf: |
    server = tls+tcp://ops.example.com:7411
    token-file = /etc/fleetstack/token/agent.token
    # The pods, under the kubelet's systemd driver and under its cgroupfs driver. Keep the one that you have.
    cgroup = kubepods.slice
    cgroup = kubepods
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fleetstack-agent
  namespace: fleetstack
  labels:
    app.kubernetes.io/name: fleetstack-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetstack-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleetstack-agent
    spec:
      # For the node's processes, and through /proc/1/root for the runtime's records of its containers.
      hostPID: true
      # The agent never calls the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      # It files its last crashes before it exits.
      terminationGracePeriodSeconds: 90
      containers:
        - name: agent
          image: fleetstack:0.1.0
          args: [--config, /etc/fleetstack/config/agent.conf, --host-name, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # No limit on CPU: a traced process would wait while the agent is throttled.
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - {name: config, mountPath: /etc/fleetstack/config, readOnly: true}
            - {name: token, mountPath: /etc/fleetstack/token, readOnly: true}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: state, mountPath: /var/lib/fleetstack/agent}
      volumes:
        - name: config
          configMap: {name: fleetstack-agent}
        - name: token
          secret: {secretName: fleetstack-agent, defaultMode: 256}  # 0400
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: state
          hostPath: {path: /var/lib/fleetstack/agent, type: DirectoryOrCreate}
