# Kubernetes. A pod runs in Stockade if it has `runtimeClassName: stockade`. Set up containerd on
# each node with containerd.toml, and then: kubectl label node NODE io.stockade/runtime=true
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: stockade
handler: stockade
overhead:
  podFixed:
    memory: 16Mi
scheduling:
  nodeSelector:
    io.stockade/runtime: "true"
