package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/attache-mcp/attache/cmd/attache/resources"
)

const (
	finalizer = resources.Group + "/cleanup"
	// retryEvery paces a gateway that waits for its pods, or whose resources were refused.
	retryEvery = 5 * time.Second
)

// reconciler keeps nothing between passes, so it can be killed at any point.
type reconciler struct {
	client.Client
	// watched has every ToolServer of the cluster, so that no pass asks the API server for them all.
	watched client.Reader
	flags
}

type object = unstructured.Unstructured

func newObject(apiVersion, kind string) *object {
	return &object{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
}

// decode fills a struct from an object's fields, with maps in the order of their keys.
func decode(fields, into any) error {
	encoded, err := json.Marshal(fields, json.Deterministic(true))
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

func gatewayOf(_ context.Context, server client.Object) []reconcile.Request {
	fields, ok := server.(*object)
	if !ok {
		return nil
	}
	name, _, _ := unstructured.NestedString(fields.Object, "spec", "gateway", "name") // the CRD has checked their types
	namespace, _, _ := unstructured.NestedString(fields.Object, "spec", "gateway", "namespace")
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: cmp.Or(namespace, server.GetNamespace()), Name: name}}}
}

// Reconcile brings one gateway, and the status of the servers that name it, up to date.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	servers, err := r.serversOf(ctx, request)
	if err != nil {
		return reconcile.Result{}, err
	}
	gateway := newObject(resources.APIVersion, resources.KindGateway)
	err = r.Get(ctx, request.NamespacedName, gateway)
	switch {
	case apierrors.IsNotFound(err):
		return reconcile.Result{}, r.detach(ctx, servers, "NoSuchGateway", "there is no ToolGateway "+request.String())
	case err != nil:
		return reconcile.Result{}, err
	case gateway.GetDeletionTimestamp() != nil:
		return reconcile.Result{}, r.finalize(ctx, gateway)
	case !slices.Contains(r.GatewayNamespaces, request.Namespace):
		return reconcile.Result{}, r.detach(ctx, append(servers, gateway), "NotAllowed", "the controller serves no ToolGateway in the namespace "+request.Namespace)
	}

	assembly, err := r.assemble(ctx, gateway, servers)
	if err != nil {
		return reconcile.Result{}, err
	}
	state, wait := verdict{reason: "Invalid", message: "the gateway has an error, so it stays as it was"}, r.Resync
	if !assembly.Faults.Failed() {
		state = r.program(ctx, gateway, assembly)
		if !state.holds {
			wait = min(wait, retryEvery)
		}
	}
	errs := []error{r.reportGateway(ctx, gateway, assembly, state)}
	for _, server := range servers {
		errs = append(errs, r.reportServer(ctx, server, assembly, state))
	}
	// A failure here waits like any other, since a backoff would grow to delay every server's Secrets.
	if err := errors.Join(errs...); err != nil {
		log.FromContext(ctx).Error(err, "cannot write a status")
		wait = min(wait, retryEvery)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

func (r *reconciler) serversOf(ctx context.Context, request reconcile.Request) ([]*object, error) {
	all := unstructured.UnstructuredList{Object: newObject(resources.APIVersion, resources.KindServer+"List").Object}
	if err := r.watched.List(ctx, &all); err != nil {
		return nil, err
	}
	var servers []*object
	for i := range all.Items {
		if server := &all.Items[i]; server.GetDeletionTimestamp() == nil && slices.Contains(gatewayOf(ctx, server), request) {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

func (r *reconciler) assemble(ctx context.Context, gateway *object, attached []*object) (*resources.Assembly, error) {
	var g resources.Gateway
	if err := decode(gateway.Object, &g); err != nil {
		return nil, err
	}
	servers := make([]*resources.Server, len(attached))
	for i, server := range attached {
		if err := decode(server.Object, &servers[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", client.ObjectKeyFromObject(server), err)
		}
	}
	var previous corev1.Secret
	if err := r.Get(ctx, client.ObjectKeyFromObject(gateway), &previous); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !madeFor(gateway, &previous) {
		previous.Data = nil
	}
	read := func(kind, namespace, name string) (map[string][]byte, error) {
		return r.read(ctx, kind, client.ObjectKey{Namespace: namespace, Name: name})
	}
	return resources.Assemble(ctx, &g, servers, read, previous.Data), nil
}

func (r *reconciler) read(ctx context.Context, kind string, key client.ObjectKey) (map[string][]byte, error) {
	if kind == resources.KindSecret {
		var secret corev1.Secret
		err := r.Get(ctx, key, &secret)
		if _, made := secret.Annotations[madeForAnnotation]; made {
			return nil, errors.New("it is a gateway's own, and holds every team's secrets")
		}
		return secret.Data, err
	}
	var configMap corev1.ConfigMap
	err := r.Get(ctx, key, &configMap)
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for name, text := range configMap.Data {
		data[name] = []byte(text)
	}
	return data, err
}

// program applies what a gateway needs. What it no longer needs stays until the pods that may use it have gone.
func (r *reconciler) program(ctx context.Context, gateway *object, assembly *resources.Assembly) verdict {
	failed := func(err error) verdict {
		log.FromContext(ctx).Error(err, "cannot apply the gateway's resources")
		return verdict{reason: reasonApplyFailed, message: err.Error()}
	}
	wanted, err := r.objectsOf(ctx, assembly)
	if err != nil {
		return failed(err)
	}
	if err := r.setFinalizer(ctx, gateway, controllerutil.AddFinalizer); err != nil {
		return failed(err)
	}
	if err := r.applyAll(ctx, gateway, wanted); err != nil {
		return failed(err)
	}
	if !slices.ContainsFunc(wanted, isRolledOut) {
		return verdict{reason: reasonPending, message: "waiting for the pods of the Deployment " + assembly.Gateway.Key()}
	}
	if err := r.prune(ctx, gateway, wanted); err != nil {
		return failed(err)
	}
	return verdict{holds: true, reason: programmed}
}

func (r *reconciler) finalize(ctx context.Context, gateway *object) error {
	if err := r.prune(ctx, gateway, nil); err != nil {
		return err
	}
	return client.IgnoreNotFound(r.setFinalizer(ctx, gateway, controllerutil.RemoveFinalizer))
}

func (r *reconciler) setFinalizer(ctx context.Context, gateway *object, change func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(gateway.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if changed := change(gateway, finalizer); !changed {
		return nil
	}
	return r.Patch(ctx, gateway, patch)
}
