# Set the host name, and the name of your Gateway, which holds the certificate.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: skills
spec:
  parentRefs:
    - name: public
  hostnames: [skills.example.com]
  rules:
    - backendRefs:
        - {name: skills, port: 80}
      timeouts: {request: 0s} # Streams stay open.
---
# A handshake or SSE session lives in one replica. The Gateway API has no rule for that, and this one is Envoy Gateway's.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: skills
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: skills}
  loadBalancer:
    type: ConsistentHash
    consistentHash:
      type: Header
      header: {name: Authorization}
