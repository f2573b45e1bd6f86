library:
  type: mcp-http
  kind: proxy
  options:
    tools:
      find_books:
        title: Find books
        description: Searches the shelves.
        summary: "${result.count} found, for $5: ${result.first}"
        annotations: {readOnlyHint: true}
        schemas:
          input: {model: json, catalog: {shelf: [{subject: search, version: latest}]}}
      unrouted:
        schemas:
          input: {model: json, catalog: {shelf: [{subject: search}]}}
  routes:
    - when: [{tool: find_books}]
      exit: http_client
      with:
        headers:
          ":method": GET
          ":scheme": https
          ":authority": books.example.com
          ":path": /books?q=${args.q}&${?args.page.size=limit}
          x-shelf: row ${args.shelf-name}
        cookies: {reader: "${args.q}", lang: "${params.lang}"}
        query: {model: json, catalog: {shelf: [{subject: search}]}}
catalogs:
  shelf:
    type: inline
    options:
      subjects:
        search:
          schema: |
            {"type": "object", "properties": {"q": {"type": "string"}, "page": {"type": "object", "properties": {"size": {"type": "integer", "default": 10}}}}}
