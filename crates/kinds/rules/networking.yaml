# The configuration of meshes, ingress controllers, network plugins and load balancers. A kind with no status is ready
# once applied; the conventions read the others.

# Istio.
- {group: networking.istio.io, kind: DestinationRule, stateless: true}
- {group: networking.istio.io, kind: EnvoyFilter, stateless: true}
- {group: networking.istio.io, kind: Gateway, stateless: true}
- {group: networking.istio.io, kind: ProxyConfig, stateless: true}
- {group: networking.istio.io, kind: ServiceEntry, stateless: true}
- {group: networking.istio.io, kind: Sidecar, stateless: true}
- {group: networking.istio.io, kind: VirtualService, stateless: true}
- {group: networking.istio.io, kind: WorkloadEntry, stateless: true}
- {group: networking.istio.io, kind: WorkloadGroup, stateless: true}
- {group: security.istio.io, kind: AuthorizationPolicy, stateless: true}
- {group: security.istio.io, kind: PeerAuthentication, stateless: true}
- {group: security.istio.io, kind: RequestAuthentication, stateless: true}
- {group: telemetry.istio.io, kind: Telemetry, stateless: true}
- {group: extensions.istio.io, kind: WasmPlugin, stateless: true}

# Linkerd.
- {group: linkerd.io, kind: ServiceProfile, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: AuthorizationPolicy, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: MeshTLSAuthentication, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: NetworkAuthentication, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: Server, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: ServerAuthorization, stateless: true, health: {ready: "true"}}
- {group: policy.linkerd.io, kind: HTTPRoute, stateless: true}

# Traefik, under its present and its former group.
- {group: traefik.io, kind: IngressRoute, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: IngressRouteTCP, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: IngressRouteUDP, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: Middleware, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: MiddlewareTCP, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: ServersTransport, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: TLSOption, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: TLSStore, stateless: true, health: {ready: "true"}}
- {group: traefik.io, kind: TraefikService, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: IngressRoute, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: IngressRouteTCP, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: IngressRouteUDP, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: Middleware, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: MiddlewareTCP, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: ServersTransport, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: TLSOption, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: TLSStore, stateless: true, health: {ready: "true"}}
- {group: traefik.containo.us, kind: TraefikService, stateless: true, health: {ready: "true"}}

# Other ingress controllers.
- {group: projectcontour.io, kind: ExtensionService, stateless: true}
- {group: projectcontour.io, kind: HTTPProxy, stateless: true}
- {group: projectcontour.io, kind: TLSCertificateDelegation, stateless: true}
- {group: gateway.envoyproxy.io, kind: Backend, stateless: true}
- {group: gateway.envoyproxy.io, kind: BackendTrafficPolicy, stateless: true}
- {group: gateway.envoyproxy.io, kind: ClientTrafficPolicy, stateless: true}
- {group: gateway.envoyproxy.io, kind: EnvoyExtensionPolicy, stateless: true}
- {group: gateway.envoyproxy.io, kind: EnvoyPatchPolicy, stateless: true}
- {group: gateway.envoyproxy.io, kind: EnvoyProxy, stateless: true}
- {group: gateway.envoyproxy.io, kind: SecurityPolicy, stateless: true}
- {group: configuration.konghq.com, kind: KongClusterPlugin, stateless: true}
- {group: configuration.konghq.com, kind: KongConsumer, stateless: true}
- {group: configuration.konghq.com, kind: KongPlugin, stateless: true}
- {group: k8s.nginx.org, kind: Policy, stateless: true}
- {group: k8s.nginx.org, kind: TransportServer, stateless: true}
- {group: k8s.nginx.org, kind: VirtualServer, stateless: true}
- {group: k8s.nginx.org, kind: VirtualServerRoute, stateless: true}
- {group: route.openshift.io, kind: Route, stateless: true}

# Network plugins.
- {group: cilium.io, kind: CiliumNetworkPolicy, stateless: true}
- {group: cilium.io, kind: CiliumClusterwideNetworkPolicy, stateless: true}
- {group: cilium.io, kind: CiliumL2AnnouncementPolicy, stateless: true}
- {group: cilium.io, kind: CiliumLoadBalancerIPPool, stateless: true}
- {group: cilium.io, kind: CiliumCIDRGroup, stateless: true, health: {ready: "true"}}
- {group: cilium.io, kind: CiliumEgressGatewayPolicy, stateless: true, health: {ready: "true"}}
- {group: projectcalico.org, kind: GlobalNetworkPolicy, stateless: true, health: {ready: "true"}}
- {group: projectcalico.org, kind: GlobalNetworkSet, stateless: true, health: {ready: "true"}}
- {group: projectcalico.org, kind: NetworkPolicy, stateless: true, health: {ready: "true"}}
- {group: projectcalico.org, kind: NetworkSet, stateless: true, health: {ready: "true"}}
- {group: crd.projectcalico.org, kind: GlobalNetworkPolicy, stateless: true, health: {ready: "true"}}
- {group: crd.projectcalico.org, kind: GlobalNetworkSet, stateless: true, health: {ready: "true"}}
- {group: crd.projectcalico.org, kind: NetworkPolicy, stateless: true, health: {ready: "true"}}
- {group: crd.projectcalico.org, kind: NetworkSet, stateless: true, health: {ready: "true"}}
- {group: k8s.cni.cncf.io, kind: NetworkAttachmentDefinition, stateless: true, health: {ready: "true"}}

# Load balancers and DNS.
- {group: metallb.io, kind: BFDProfile, stateless: true, health: {ready: "true"}}
- {group: metallb.io, kind: BGPAdvertisement, stateless: true, health: {ready: "true"}}
- {group: metallb.io, kind: BGPPeer, stateless: true, health: {ready: "true"}}
- {group: metallb.io, kind: Community, stateless: true, health: {ready: "true"}}
- {group: metallb.io, kind: IPAddressPool, stateless: true, health: {ready: "true"}}
- {group: metallb.io, kind: L2Advertisement, stateless: true, health: {ready: "true"}}
- {group: cloud.google.com, kind: BackendConfig, stateless: true, health: {ready: "true"}}
- {group: networking.gke.io, kind: FrontendConfig, stateless: true, health: {ready: "true"}}
- {group: networking.gke.io, kind: GCPBackendPolicy, stateless: true}
- {group: networking.gke.io, kind: GCPGatewayPolicy, stateless: true}
- {group: networking.gke.io, kind: HealthCheckPolicy, stateless: true}
- {group: networking.gke.io, kind: ManagedCertificate, stateless: true}
- {group: elbv2.k8s.aws, kind: IngressClassParams, stateless: true, health: {ready: "true"}}
- {group: elbv2.k8s.aws, kind: TargetGroupBinding, stateless: true}
- {group: vpcresources.k8s.aws, kind: SecurityGroupPolicy, stateless: true, health: {ready: "true"}}
- {group: externaldns.k8s.io, kind: DNSEndpoint, stateless: true}
