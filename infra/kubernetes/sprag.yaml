# Everything that sprag needs in a cluster. `sprag deploy` applies it, with the namespace and the
# egress ranges of the deployment file.
apiVersion: v1
kind: Namespace
metadata:
  name: sprag
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: sprag, namespace: sprag }
automountServiceAccountToken: false
---
# The functions never read a Secret, run a command in a pod or read its log.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: sprag, namespace: sprag }
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
# The service account is for a kubeconfig; the group is for an EKS access entry.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: sprag, namespace: sprag }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: sprag }
subjects:
  - { kind: ServiceAccount, name: sprag, namespace: sprag }
  - { kind: Group, apiGroup: rbac.authorization.k8s.io, name: "sprag:sprag" }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: sprag, namespace: sprag }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16, 198.18.0.0/15]
        # Global unicast, which leaves out unique-local and link-local addresses.
        - ipBlock: { cidr: "2000::/3" }
