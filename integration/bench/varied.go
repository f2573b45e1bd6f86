package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	verbs = strings.Fields("Find Fetch Show Count Export Check Summarize Compare")
	nouns = strings.Fields(`account address alert asset batch branch budget campaign carrier comment contract coupon customer device
		discount domain employee invoice issue ledger license meeting order parcel payment policy project quote refund region report
		review route shipment store supplier survey team ticket warehouse`)
)

// variedTool returns tool n as an item of a file's list. No two share a description, a schema or a URL.
func variedTool(n int) string {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	order := random.Perm(len(nouns))
	noun := func(i int) string { return nouns[order[i]] }

	var out strings.Builder
	fmt.Fprintf(&out, `
  - name: tool_%[1]d
    description: %[2]s one %[3]s in division %[1]d, with its %[4]s and the latest %[5]s, as the %[6]s service has them.
    input_schema:
      type: object
      required: [id]
      additionalProperties: false
      properties:
        id: {type: string, description: The id of the %[3]s in division %[1]d.}`, n, verbs[random.IntN(len(verbs))], noun(0), noun(1), noun(2), noun(3))
	var query []string
	for i := range 1 + random.IntN(2) {
		name, bound := noun(4+i), 10+random.IntN(1000)
		kinds := []string{
			fmt.Sprint("string, maxLength: ", bound), fmt.Sprint("integer, maximum: ", bound),
			fmt.Sprintf("string, enum: [%s, %s]", noun(6+i), noun(8+i)), "boolean",
		}
		fmt.Fprintf(&out, "\n        %s: {type: %s, description: Narrows the %s by %[1]s.}", name, kinds[random.IntN(len(kinds))], noun(0))
		query = append(query, fmt.Sprintf(`%s: "${?args.%[1]s}"`, name))
	}
	fmt.Fprintf(&out, "\n    http: {url: \"/divisions/%d/%s/${args.id}\", query: {%s}}", n, noun(0), strings.Join(query, ", "))
	return out.String()
}
