# Set the image, the git URL and the host name, and create the secrets: see docs/deployment.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skills
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skills
spec:
  replicas: 3
  selector:
    matchLabels: {app: skills}
  template:
    metadata:
      labels: {app: skills}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: skills}
      containers:
        - name: server
          image: skill-mcp-server:0.1.0
          ports:
            - {name: http, containerPort: 8000}
          env:
            - {name: SKILL_MCP_SKILLS, value: "git+https://example.com/team/skills.git@main"}
            - {name: SKILL_MCP_PUBLIC_URL, value: "https://skills.example.com"}
            - {name: SKILL_MCP_TOKEN_FILE, value: /secrets/tokens}
            - {name: SKILL_MCP_DATABASE, value: "postgresql://skills@skills-database/skills"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: skills-database, key: password}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          lifecycle:
            # Lets the service stop sending requests before the server stops taking them.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The cache holds the search index, which needs local locks.
            - {name: shared, mountPath: /data/workspaces, subPath: workspaces}
            - {name: shared, mountPath: /data/state, subPath: state}
            - {name: shared, mountPath: /data/state/jobs, subPath: jobs}
            - {name: shared, mountPath: /data/state/homes, subPath: homes}
            - {name: shared, mountPath: /data/state/keys, subPath: keys}
            - {name: shared, mountPath: /data/state/transcripts, subPath: transcripts}
            - {name: shared, mountPath: /data/config, subPath: config}
            - {name: local, mountPath: /cache, subPath: cache}
            - {name: local, mountPath: /tmp, subPath: tmp}
            - {name: tokens, mountPath: /secrets, readOnly: true}
      volumes:
        - name: shared
          persistentVolumeClaim: {claimName: skills}
        - name: local
          emptyDir: {sizeLimit: 20Gi}
        - name: tokens
          secret: {secretName: skills-tokens}
---
apiVersion: v1
kind: Service
metadata:
  name: skills
spec:
  selector: {app: skills}
  # A handshake or SSE session lives in one replica.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: skills-database
spec:
  serviceName: skills-database
  selector:
    matchLabels: {app: skills-database}
  template:
    metadata:
      labels: {app: skills-database}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          ports:
            - {name: postgres, containerPort: 5432}
          env:
            - {name: POSTGRES_USER, value: skills}
            - {name: PGDATA, value: /var/lib/postgresql/data/records}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: skills-database, key: password}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, skills]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: records, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: records}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: skills-database
spec:
  clusterIP: None
  selector: {app: skills-database}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skills
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: skills}
