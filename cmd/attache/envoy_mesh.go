package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/envoy/mesh"
	"github.com/attache-mcp/attache/internal/config"
)

// placeOnGateway fills in what --gateway implies under Istio. Other teams' instances may be in the
// same pod, so each gets sockets that are named after it.
func (c *envoyCommand) placeOnGateway(line *kong.Context) error {
	given := func(name string) bool {
		return slices.ContainsFunc(line.Path, func(step *kong.Path) bool { return step.Flag != nil && step.Flag.Name == name })
	}
	if c.Gateway == "" {
		if given("name") && (!given("grpc") || !given("egress")) {
			fmt.Fprintln(os.Stderr, "note: if another attache is on this gateway, give this one a --grpc and an --egress of its own")
		}
		return nil
	}
	if len(c.Selector) > 0 || given("workload") && c.Workload != "gateway" {
		return errors.New("--gateway selects the Gateway's pods, so it takes neither --selector nor --workload sidecar")
	}
	name := c.Gateway
	if namespace, rest, qualified := strings.Cut(c.Gateway, "/"); qualified {
		if cmp.Or(c.Namespace, namespace) != namespace {
			return fmt.Errorf("attache runs in the Gateway's pods, so its namespace is %s and not %s", namespace, c.Namespace)
		}
		c.Namespace, name = namespace, rest
	}
	c.Selector = map[string]string{mesh.GatewayLabel: name}
	for flag, address := range map[string]*envoy.Address{"grpc": &c.GRPC, "egress": &c.Egress} {
		if !given(flag) {
			*address = envoy.Address("unix:@attache/" + c.Name + "/" + flag)
		}
	}
	return nil
}

func (c *envoyCommand) istio(placement mesh.Placement) mesh.Istio {
	workload := mesh.Istio{
		Placement: placement, Version: c.IstioVersion, Gateway: c.form() == formIstioGateway,
		Selector: c.Selector, Port: int(c.Port), MeshHosts: c.MeshHosts, DirectHosts: c.DirectHosts,
	}
	// An EnvoyFilter without a selector would change every proxy in its namespace.
	if len(c.Selector) == 0 && workload.Gateway {
		workload.Selector = map[string]string{"istio": "ingressgateway"}
	} else if len(c.Selector) == 0 {
		workload.Selector = map[string]string{"app": c.Name}
	}
	return workload
}

// stamp puts before the resources the line by which the Helm chart knows them.
func (c *envoyCommand) stamp(resources []byte, tree *config.Tree) ([]byte, error) {
	path, err := filepath.Abs(c.File)
	if err != nil {
		return nil, err
	}
	stamp := mesh.Stamp{Mode: strings.TrimPrefix(c.form(), "--for "), Name: c.Name, Namespace: c.Namespace, Port: int(c.Port)}
	comment, err := stamp.Comment(tree, path)
	return append(comment, resources...), err
}
