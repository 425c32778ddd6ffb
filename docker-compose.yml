# Elasticsearch, Kibana, and esdupe's web UI and proxy, for evaluation. Security is off, so ports bind to loopback.
# The web UI needs a token: export ESDUPE_TOKEN=$(openssl rand -hex 16)
name: esdupe

services:
  elasticsearch:
    image: elasticsearch:9.2.4
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms2g -Xmx2g
    ports:
      - 127.0.0.1:9200:9200
    volumes:
      - data:/usr/share/elasticsearch/data
    healthcheck:
      test: [CMD, curl, -fs, "http://localhost:9200/_cluster/health?wait_for_status=yellow&timeout=4s"]
      interval: 5s
      retries: 60

  kibana:
    image: kibana:9.2.4
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
    ports:
      - 127.0.0.1:5601:5601
    depends_on:
      elasticsearch:
        condition: service_healthy

  example:
    build: .
    command: [index, examples/posts.jsonl, --index, example, --url, "http://elasticsearch:9200"]
    volumes:
      - cache:/home/esdupe/.cache
    depends_on:
      elasticsearch:
        condition: service_healthy

  page:
    build: .
    command: [serve, --index, "${ESDUPE_INDEX:-example}", --host, 0.0.0.0]
    environment:
      ESDUPE_URL: http://elasticsearch:9200
      ESDUPE_TOKEN: ${ESDUPE_TOKEN:-}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - cache:/home/esdupe/.cache
    depends_on:
      example:
        condition: service_completed_successfully

  proxy:
    build: .
    command: [proxy, --index, "${ESDUPE_INDEX:-example}", --host, 0.0.0.0, --port, "9201"]
    environment:
      ESDUPE_URL: http://elasticsearch:9200
    ports:
      - 127.0.0.1:9201:9201
    volumes:
      - cache:/home/esdupe/.cache
    depends_on:
      elasticsearch:
        condition: service_healthy

volumes:
  data:
  cache:
