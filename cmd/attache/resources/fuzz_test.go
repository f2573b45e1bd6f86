package resources

import "testing"

func FuzzManifests(f *testing.F) {
	f.Add(platform + mount("billing/api", billing))
	f.Add("{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==}, stringData: &s {b: c}, more: *s}")
	f.Fuzz(func(t *testing.T, text string) {
		m, problems := parse(text)
		for _, problem := range problems.All() {
			if problem.Message == "" {
				t.Errorf("%q has a problem without a message", text)
			}
		}
		if !problems.Failed() && len(m.origins) < len(m.gateways)+len(m.servers) {
			t.Errorf("%q has a resource twice", text)
		}
	})
}
