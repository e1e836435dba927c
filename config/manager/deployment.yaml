apiVersion: apps/v1
kind: Deployment
metadata:
  name: capve-controller-manager
  namespace: capve-system
  labels:
    app.kubernetes.io/name: capve
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: capve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capve
    spec:
      serviceAccountName: capve-manager
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
      containers:
        - name: manager
          # The release replaces this with the image that it was given.
          image: localhost/capve:latest
          imagePullPolicy: IfNotPresent
          args:
            - manager
            - --leader-elect
            - --credentials-secret=capmox-manager-credentials
            - --diagnostics-address=${CAPMOX_DIAGNOSTICS_ADDRESS:=:8443}
            - --insecure-diagnostics=${CAPMOX_INSECURE_DIAGNOSTICS:=false}
            - --v=${CAPMOX_LOGLEVEL:=0}
            - --reserved-vmids=${CAPVE_RESERVED_VMIDS:=9999}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: webhook-server, containerPort: 9443}
            - {name: metrics, containerPort: 8443}
            - {name: healthz, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: healthz}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: healthz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: webhook-certificate
              mountPath: /tmp/k8s-webhook-server/serving-certs
              readOnly: true
      volumes:
        - name: webhook-certificate
          secret:
            secretName: capve-webhook-service-cert
