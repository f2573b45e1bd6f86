package main

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/attache-mcp/attache/cmd/attache/resources"
)

// madeForAnnotation names the gateway that an object was made for. An owner reference cannot cross namespaces.
const madeForAnnotation = resources.Group + "/gateway"

func madeFor(gateway, made client.Object) bool {
	return made.GetAnnotations()[madeForAnnotation] == client.ObjectKeyFromObject(gateway).String()
}

// reference is an entry of a gateway's status.resources.
type reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

func (ref reference) String() string { return ref.Kind + " " + ref.Namespace + "/" + ref.Name }

func referenceTo(o *object) reference {
	return reference{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}
}

func (r *reconciler) fetch(ctx context.Context, ref reference) (*object, error) {
	found := newObject(ref.APIVersion, ref.Kind)
	return found, r.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, found)
}

// applyAll applies objects in order, and leaves each as the API server has it. It lists them in
// the gateway's status first, so that a controller which is killed loses track of none.
func (r *reconciler) applyAll(ctx context.Context, gateway *object, wanted []*object) error {
	for _, o := range wanted {
		existing, err := r.fetch(ctx, referenceTo(o))
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("%s: %w", referenceTo(o), err)
		}
		if err == nil && !madeFor(gateway, existing) {
			return fmt.Errorf("%s exists and was not made for this gateway; delete it, or give the gateway another name", referenceTo(o))
		}
	}
	err := r.updateStatus(ctx, gateway, func(s *status) {
		for _, o := range wanted {
			if !slices.Contains(s.Resources, referenceTo(o)) {
				s.Resources = append(s.Resources, referenceTo(o))
			}
		}
	})
	if err != nil {
		return err
	}
	for _, o := range wanted {
		mark(o, gateway)
		if err := r.Apply(ctx, client.ApplyConfigurationFromUnstructured(o), client.ForceOwnership); err != nil {
			return fmt.Errorf("%s: %w", referenceTo(o), err)
		}
	}
	return nil
}

func mark(o, gateway *object) {
	marks := metav1.ObjectMeta{Annotations: o.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&marks, madeForAnnotation, client.ObjectKeyFromObject(gateway).String())
	o.SetAnnotations(marks.Annotations)
	if o.GetNamespace() == gateway.GetNamespace() {
		o.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: resources.APIVersion, Kind: resources.KindGateway, Name: gateway.GetName(), UID: gateway.GetUID(), Controller: new(true),
		}})
	}
}

// prune deletes what was made for a gateway and is not wanted, last made first.
func (r *reconciler) prune(ctx context.Context, gateway *object, wanted []*object) error {
	unwanted := func(ref reference) bool {
		return !slices.ContainsFunc(wanted, func(o *object) bool { return referenceTo(o) == ref })
	}
	for _, ref := range slices.Backward(statusOf(gateway).Resources) {
		if !unwanted(ref) {
			continue
		}
		existing, err := r.fetch(ctx, ref)
		if err == nil && madeFor(gateway, existing) {
			err = r.Delete(ctx, existing, client.Preconditions{UID: new(existing.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))
		}
		// A namespace that is being deleted loses the controller's role, and its objects go by their owner references.
		leftToOwner := apierrors.IsForbidden(err) && gateway.GetDeletionTimestamp() != nil && ref.Namespace == gateway.GetNamespace()
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) && !leftToOwner {
			return fmt.Errorf("%s: %w", ref, err)
		}
	}
	return r.updateStatus(ctx, gateway, func(s *status) { s.Resources = slices.DeleteFunc(s.Resources, unwanted) })
}
