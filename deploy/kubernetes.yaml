# A trio of Spate nodes, each on a machine of its own. See docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: spate
spec:
  clusterIP: None
  publishNotReadyAddresses: true # Nodes must find each other to become ready.
  selector: {app: spate}
  ports:
    - {name: api, port: 7420, protocol: TCP}
    - {name: gossip, port: 7420, protocol: UDP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: spate}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: spate
spec:
  serviceName: spate
  replicas: 3
  podManagementPolicy: Parallel # After an outage, no node is ready until a second is up.
  minReadySeconds: 30
  selector:
    matchLabels: {app: spate}
  template:
    metadata:
      labels: {app: spate}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: spate}
      containers:
        - name: spate
          image: spate # Name the one that you built and pushed.
          command: [sh, -c]
          args:
            - |
              set -- spate node --dir /var/lib/spate/node --name "$POD" --advertise "$POD.spate.$NAMESPACE.svc"
              until [ -e /var/lib/spate/node/node.json ] || [ -e /etc/spate/join-token ]; do
                if [ "$POD" = spate-0 ] && [ -e /etc/spate/found ]; then exec "$@" --init; fi
                sleep 1
              done
              exec "$@" --join /etc/spate/join-token
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: api, containerPort: 7420, protocol: TCP}
            - {name: gossip, containerPort: 7420, protocol: UDP}
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/spate}
            - {name: admission, mountPath: /etc/spate, readOnly: true}
      volumes:
        - name: admission
          secret: {secretName: spate-admission, optional: true}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
