openapi: 3.1.0
info:
  title: graph_predictor
  version: "1"
  summary: Embeddings, predictions and recommendations from a model of Pontis.
  description: |
    serving-api.md, beside this file, explains the members. A member that is null counts as absent. One that the
    model does not use is an error. A request changes nothing, so it is safe to send again.

    The examples are for a shop whose users buy items. Its nodes have the column `x`, and its edges have times and amounts.
servers:
  - url: http://localhost:8080
security:
  - {}
  - token: []
  - certificate: []

paths:
  /v1/embed:
    post:
      operationId: embed
      summary: The embedding of each node.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/EmbedRequest"}
            examples:
              stored:
                value: {ids: ["user:1", "item:2"]}
              earlier:
                summary: With all neighbours from before a time.
                value: {ids: ["user:1"], fanouts: all, time: 1700010000}
              brought:
                summary: A node that the graph does not have.
                value:
                  ids: ["item:new"]
                  nodes: [{id: "item:new", x: [1, 0, 0.25]}]
                  edges: [{src: "user:1", dst: "item:new", time: 1700030000}]
      responses:
        "200":
          description: The embeddings.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EmbedReply"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/Compressed"}
        "422": {$ref: "#/components/responses/Unfit"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/predict:
    post:
      operationId: predict
      summary: A prediction for each node, or for each pair of nodes.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PredictRequest"}
            examples:
              node:
                summary: For a model of --task node.
                value: {ids: ["user:1"]}
              link:
                summary: For a model of --task link.
                value: {pairs: [["user:1", "item:2"]]}
              edge:
                summary: For a model of --task edge with --example_features amount.
                value:
                  pairs: [{src: "user:1", dst: "item:2", time: 1700030000, amount: 25.5}]
                  edge_type: buys
      responses:
        "200":
          description: The predictions.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PredictReply"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/Compressed"}
        "422": {$ref: "#/components/responses/Unfit"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/recommend:
    post:
      operationId: recommend
      summary: The best nodes that each has no edge to yet.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RecommendRequest"}
            examples:
              stored:
                value: {ids: ["user:1"], node_type: item, count: 3, exclude: ["item:4"]}
              visitor:
                summary: A user whom the graph does not have.
                value:
                  ids: ["user:visitor"]
                  nodes: [{id: "user:visitor"}]
                  edges: [{src: "user:visitor", dst: "item:3"}, {src: "user:visitor", dst: "item:6"}]
      responses:
        "200":
          description: The lists.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RecommendReply"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "405": {$ref: "#/components/responses/WrongMethod"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/Compressed"}
        "422": {$ref: "#/components/responses/Unfit"}
        "429": {$ref: "#/components/responses/Busy"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /healthz:
    get:
      operationId: healthz
      summary: Whether the process lives.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Ok"}

  /ready:
    get:
      operationId: ready
      summary: Whether it serves. It does not while it loads or drains.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /readyz:
    get:
      operationId: readyz
      summary: The same as /ready.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /metrics:
    get:
      operationId: metrics
      summary: The metrics that predictor-operations.md lists.
      responses:
        "200":
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The token of --token_file or $PONTIS_TOKEN, if the predictor has one.
    certificate:
      type: mutualTLS
      description: A client certificate from --listen_ca or --tls_ca, if the predictor has one of those.

  responses:
    Ok:
      description: It does.
      content:
        application/json:
          schema:
            type: object
            required: [status]
            additionalProperties: false
            properties:
              status: {type: string, const: ok}
    BadRequest:
      description: The body is not JSON, is nested more than 64 deep, or has a wrong member.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unauthorized:
      description: The token or the client certificate is missing or wrong.
      headers:
        WWW-Authenticate: {$ref: "#/components/headers/WWW-Authenticate"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    NotFound:
      description: The graph has no such id or type, or a shallow model has not learned that node.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    WrongMethod:
      description: The path takes another method.
      headers:
        Allow: {$ref: "#/components/headers/Allow"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    TooLarge:
      description: The body is larger than --max_request_bytes, or it has too many ids or asks for too many recommendations.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Compressed:
      description: The body is compressed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unfit:
      description: The request does not fit the model or the graph.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Busy:
      description: Too many requests wait, or they hold too much memory.
      headers:
        Retry-After: {$ref: "#/components/headers/Retry-After"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Failure:
      description: The predictor failed, as for lack of memory.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unavailable:
      description: It is loading or draining, the graph's servers did not answer, the items are not embedded yet, or --request_timeout passed.
      headers:
        Retry-After: {$ref: "#/components/headers/Retry-After"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  headers:
    Allow:
      required: true
      schema: {type: string}
    Retry-After:
      description: Seconds.
      required: true
      schema: {type: integer}
    WWW-Authenticate:
      description: It is `Bearer` if the predictor takes a token.
      schema: {type: string}

  schemas:
    Id:
      description: Where each node type has its own ids, it reads `type:id`.
      type: [string, integer]
      minLength: 1
    Ids:
      type: array
      maxItems: 4096
      items: {$ref: "#/components/schemas/Id"}
    OptionalIds:
      type: [array, "null"]
      maxItems: 4096
      items: {$ref: "#/components/schemas/Id"}
    Name:
      type: [string, "null"]
      minLength: 1
    Time:
      description: In the unit of the graph's times. In a request, only earlier edges are seen.
      type: [integer, "null"]
      format: int64
    Fanouts:
      description: Which neighbours to use, written as for --fanouts. With `all`, those that an export takes.
      type: [string, "null"]
      minLength: 1
      examples: ["25,10", all]
    Cell:
      description: A value of one of the graph's columns, as in update-records.md. With null it is missing.
      type: [number, string, boolean, array, "null"]
      items:
        type: [number, string, boolean, "null"]
    Node:
      type: object
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        type: {$ref: "#/components/schemas/Name"}
        split: {$ref: "#/components/schemas/Name"}
        weight: {type: [number, "null"]}
      additionalProperties: {$ref: "#/components/schemas/Cell"}
    Edge:
      type: object
      required: [src, dst]
      properties:
        src: {$ref: "#/components/schemas/Id"}
        dst: {$ref: "#/components/schemas/Id"}
        type: {$ref: "#/components/schemas/Name"}
        split: {$ref: "#/components/schemas/Name"}
        weight: {type: [number, "null"]}
        time: {$ref: "#/components/schemas/Time"}
      additionalProperties: {$ref: "#/components/schemas/Cell"}
    Nodes:
      description: Nodes for this request alone. A row for a stored node replaces the cells that it gives.
      type: [array, "null"]
      items: {$ref: "#/components/schemas/Node"}
    Edges:
      description: Edges for this request alone. Both ends must be stored, or be among `nodes`.
      type: [array, "null"]
      items: {$ref: "#/components/schemas/Edge"}
    Pair:
      description: Two ids. For a model with a pair head it may be a row, with the columns of --example_features.
      oneOf:
        - type: array
          minItems: 2
          maxItems: 2
          items: {$ref: "#/components/schemas/Id"}
        - $ref: "#/components/schemas/Edge"

    EmbedRequest:
      type: object
      required: [ids]
      additionalProperties: false
      properties:
        ids: {$ref: "#/components/schemas/Ids"}
        nodes: {$ref: "#/components/schemas/Nodes"}
        edges: {$ref: "#/components/schemas/Edges"}
        fanouts: {$ref: "#/components/schemas/Fanouts"}
        time: {$ref: "#/components/schemas/Time"}
    PredictRequest:
      type: object
      description: A model of --task node or graph takes `ids`, and any other takes `pairs`.
      oneOf:
        - {required: [ids], properties: {ids: {type: array}}}
        - {required: [pairs], properties: {pairs: {type: array}}}
      additionalProperties: false
      properties:
        ids: {$ref: "#/components/schemas/OptionalIds"}
        pairs:
          type: [array, "null"]
          maxItems: 4096
          items: {$ref: "#/components/schemas/Pair"}
        edge_type:
          $ref: "#/components/schemas/Name"
          description: The type of the pairs. It is needed if a pair head or a knowledge graph's model has learned several.
        nodes: {$ref: "#/components/schemas/Nodes"}
        edges: {$ref: "#/components/schemas/Edges"}
        fanouts: {$ref: "#/components/schemas/Fanouts"}
        time: {$ref: "#/components/schemas/Time"}
    RecommendRequest:
      type: object
      required: [ids]
      additionalProperties: false
      properties:
        ids: {$ref: "#/components/schemas/Ids"}
        node_type:
          $ref: "#/components/schemas/Name"
          description: The type to recommend. Without it, those at which the learned edges end, or all if it learns none.
        count:
          description: How many for each id. Times the number of ids, it may be at most 100,000.
          type: [integer, "null"]
          minimum: 1
          maximum: 100000
          default: 10
        exclude:
          $ref: "#/components/schemas/OptionalIds"
          description: More ids to leave out. Unknown ones are ignored.
        where:
          description: A condition that the recommended nodes must meet, such as `price < :budget`.
          type: [string, "null"]
          minLength: 1
        parameters:
          description: The values of the condition's parameters. `IN` takes a list.
          type: [object, "null"]
          additionalProperties:
            type: [string, number, boolean, "null", array]
            items: {type: [string, number, boolean, "null"]}
        include_known:
          description: Whether a list may have nodes that the id has an edge to.
          type: [boolean, "null"]
          default: false
        edge_type:
          $ref: "#/components/schemas/Name"
          description: Only these edges count as known. A pair head or a knowledge graph's model is asked for this type.
        heads:
          description: Whether a knowledge graph's model gives the likeliest heads, and not tails.
          type: [boolean, "null"]
          default: false
        nodes: {$ref: "#/components/schemas/Nodes"}
        edges: {$ref: "#/components/schemas/Edges"}
        fanouts: {$ref: "#/components/schemas/Fanouts"}
        time: {$ref: "#/components/schemas/Time"}

    Model:
      description: The `model_fingerprint` of the model's exports.
      type: string
      pattern: "^[0-9a-f]{16}$"
    Version:
      description: A version of the graph.
      type: integer
      format: int64
      minimum: 0
    Numbers:
      type: array
      items: {type: number}
    EmbedReply:
      type: object
      required: [model, graph_version, embeddings]
      additionalProperties: false
      properties:
        model: {$ref: "#/components/schemas/Model"}
        graph_version: {$ref: "#/components/schemas/Version"}
        embeddings:
          type: array
          items: {$ref: "#/components/schemas/Numbers"}
    PredictReply:
      type: object
      required: [model, graph_version, predictions]
      additionalProperties: false
      properties:
        model: {$ref: "#/components/schemas/Model"}
        graph_version: {$ref: "#/components/schemas/Version"}
        predictions:
          type: array
          items: {$ref: "#/components/schemas/Prediction"}
    Prediction:
      type: object
      description: It names its node or pair, and has one kind of prediction.
      allOf:
        - oneOf: [{required: [id]}, {required: [src, dst]}]
        - oneOf:
            - required: [label, probabilities]
            - required: [labels, probabilities]
            - required: [value]
            - required: [values]
            - required: [score]
      additionalProperties: false
      properties:
        id: {type: string}
        src: {type: string}
        dst: {type: string}
        label: {type: string}
        labels:
          type: array
          items: {type: string}
        probabilities:
          description: By class or label.
          type: object
          additionalProperties: {type: number, minimum: 0, maximum: 1}
        value: {type: number}
        values: {$ref: "#/components/schemas/Numbers"}
        score: {type: number, description: Of a link. Higher is likelier.}
    RecommendReply:
      type: object
      required: [model, graph_version, items_version, recommendations]
      additionalProperties: false
      properties:
        model: {$ref: "#/components/schemas/Model"}
        graph_version: {$ref: "#/components/schemas/Version"}
        items_version:
          $ref: "#/components/schemas/Version"
          description: The version at which all items were last embedded.
        recommendations:
          type: array
          items: {$ref: "#/components/schemas/Recommendations"}
    Recommendations:
      description: The list of one id, the best first. It is short only if no more nodes are left.
      type: object
      required: [ids, scores]
      additionalProperties: false
      properties:
        ids:
          type: array
          items: {type: string}
        scores: {$ref: "#/components/schemas/Numbers"}
    Error:
      type: object
      required: [error]
      additionalProperties: false
      properties:
        error: {type: string, description: The cause.}
