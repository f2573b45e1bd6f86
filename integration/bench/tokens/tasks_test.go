//go:build real

package tokens

import "slices"

// task is a question, and what a model might do to answer it.
type task struct {
	question string
	// searches holds, for each tool that the code calls, the queries to try until one finds it.
	searches []search
	code     string
	answer   any
}

type search struct {
	tool    string
	queries []string
	// reads are the fields of the tool's result that the code names, and so must have been shown.
	reads []string
}

func find(tool string, reads []string, queries ...string) search { return search{tool, queries, reads} }

// numbers returns those of the open issues that pass a test.
func numbers(passes func(issue) bool) (found []int) {
	for _, i := range issues() {
		if i.open && passes(i) {
			found = append(found, i.number)
		}
	}
	return found
}

func tasks() []task {
	perAssignee := map[string]int{}
	for _, name := range people {
		perAssignee[name] = len(numbers(func(i issue) bool { return i.assignee == name }))
	}
	var docPulls []int
	for pull := issueCount + 1; pull <= issueCount+pullCount; pull++ {
		if fileOfPull(pull)[:5] == "docs/" {
			docPulls = append(docPulls, pull)
		}
	}
	answered := func(i issue) bool {
		return slices.Contains([]string{commenter(i.number, 0), commenter(i.number, 1)}[:i.comments], i.assignee)
	}

	return []task{{
		"What is a repository's default branch?",
		[]search{find("repoGet", []string{"default_branch"}, "get a repository")},
		`return (await tools.repoGet({owner: "acme", repo: "shop"})).default_branch`,
		"trunk",
	}, {
		"Who is assigned to an issue?",
		[]search{find("issueGetIssue", []string{"assignees", "login"}, "get an issue")},
		`const issue = await tools.issueGetIssue({owner: "acme", repo: "shop", index: 17});
return issue.assignees.map(a => a.login)`,
		[]string{issues()[16].assignee},
	}, {
		"Who commented last on an issue?",
		[]search{find("issueGetComments", []string{"user", "login"}, "list comments on an issue")},
		`const comments = await tools.issueGetComments({owner: "acme", repo: "shop", index: 15});
return comments.at(-1).user.login`,
		commenter(15, 1),
	}, {
		"Which of an organization's repositories are private?",
		[]search{find("orgListRepos", []string{"private", "name"}, "list an organization's repositories")},
		`const repos = await tools.orgListRepos({org: "acme"});
return repos.filter(r => r.private).map(r => r.name).sort()`,
		[]string{"billing", "infra"},
	}, {
		"Open an issue with the label bug.",
		[]search{
			find("issueListLabels", []string{"id", "name"}, "list a repository's labels"),
			find("issueCreateIssue", []string{"state", "labels"}, "create an issue"),
		},
		`const at = {owner: "acme", repo: "billing"};
const bug = (await tools.issueListLabels(at)).find(l => l.name == "bug");
const issue = await tools.issueCreateIssue({...at, title: "VAT is rounded twice", labels: [bug.id]});
return [issue.state, issue.labels[0].name]`,
		[]string{"open", "bug"},
	}, {
		"Which bugs are open in a milestone?",
		[]search{find("issueListIssues", []string{"number"}, "list a repository's issues")},
		`const bugs = await tools.issueListIssues({owner: "acme", repo: "shop", state: "open", labels: "bug", milestones: "2.0", limit: 50});
return bugs.map(i => i.number).sort((a, b) => a - b)`,
		numbers(func(i issue) bool { return i.label == "bug" && i.milestone == 2 }),
	}, {
		"Which open pull requests change the docs?",
		[]search{
			find("repoListPullRequests", []string{"number"}, "list pull requests"),
			find("repoGetPullRequestFiles", []string{"filename"}, "changed files of a pull request"),
		},
		`const at = {owner: "acme", repo: "shop"};
const pulls = await tools.repoListPullRequests({...at, state: "open"});
const files = await Promise.all(pulls.map(p => tools.repoGetPullRequestFiles({...at, index: p.number})));
return pulls.filter((p, i) => files[i].some(f => f.filename.startsWith("docs/"))).map(p => p.number).sort()`,
		docPulls,
	}, {
		"How many open issues has each person? (3 pages)",
		[]search{find("issueListIssues", []string{"assignees", "login"}, "list a repository's issues")},
		`const counts = {};
for (let page = 1; ; page++) {
  const rows = await tools.issueListIssues({owner: "acme", repo: "shop", type: "issues", limit: 50, page});
  for (const i of rows) for (const a of i.assignees ?? []) counts[a.login] = (counts[a.login] ?? 0) + 1;
  if (rows.length < 50) return counts;
}`,
		perAssignee,
	}, {
		"Which open issues are assigned outside the organization? (a join, 3 pages)",
		[]search{
			find("orgListMembers", []string{"login"}, "list an organization's members"),
			find("issueListIssues", []string{"assignees", "number"}, "list a repository's issues"),
		},
		`const members = (await tools.orgListMembers({org: "acme"})).map(m => m.login), found = [];
for (let page = 1; ; page++) {
  const rows = await tools.issueListIssues({owner: "acme", repo: "shop", type: "issues", limit: 50, page});
  found.push(...rows.filter(i => i.assignees?.some(a => !members.includes(a.login))).map(i => i.number));
  if (rows.length < 50) return found.sort((a, b) => a - b);
}`,
		numbers(func(i issue) bool { return i.assignee == people[len(people)-1] }),
	}, {
		"On which open issues has the assignee commented? (a join, 5 pages)",
		[]search{
			find("issueListIssues", []string{"assignee", "number", "html_url"}, "list a repository's issues"),
			find("issueGetRepoComments", []string{"issue_url", "user", "login"}, "list all comments in a repository"),
		},
		`const all = async (list, more) => {
  for (let page = 1, rows = []; ; page++) {
    rows.push(...await list({owner: "acme", repo: "shop", limit: 50, page, ...more}));
    if (rows.length < page * 50) return rows;
  }
};
const [issues, comments] = await Promise.all([all(tools.issueListIssues, {type: "issues"}), all(tools.issueGetRepoComments)]);
return issues.filter(i => comments.some(c => c.issue_url == i.html_url && c.user.login == i.assignee?.login))
  .map(i => i.number).sort((a, b) => a - b)`,
		numbers(answered),
	}}
}
