// The API reference page, rendered from the OpenAPI document: the routes, then the schemas.

import { h } from "./dom.js";

const { info, paths, components } = await (await fetch("openapi.json")).json();

function renderType(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    return h("a", { href: `#${name}` }, name);
  }
  if (schema.anyOf) return schema.anyOf.map((option, index) => [index > 0 && " | ", renderType(option)]);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.type === "array") return ["list of ", renderType(schema.items)];
  return schema.format ?? schema.type ?? "any";
}

/** Renders the Markdown that the descriptions use: headings, lists, indented code and inline code. */
function renderMarkdown(text = "") {
  const renderInline = (line) => line.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
  return text.trim().split("\n\n").map((block) => {
    if (block.startsWith("## ")) return h("h2", {}, block.slice(3));
    if (block.startsWith("- ")) return h("ul", {}, block.split("\n").map((line) => h("li", {}, renderInline(line.slice(2)))));
    if (!block.startsWith("    ")) return h("p", {}, renderInline(block));
    return h("pre", {}, h("code", {}, block.replace(/^ {4}/gm, "").replaceAll("SERVER_URL/", new URL(".", location.href))));
  });
}

function describeLimits(schema) {
  const { minimum, maximum, maxLength, maxItems } = { ...schema, ...schema.anyOf?.[0] };
  const limits = [["at least", minimum, ""], ["at most", maximum, ""], ["at most", maxLength, " characters"], ["at most", maxItems, " items"]];
  return limits.filter(([, value]) => value !== undefined).map(([prefix, value, unit]) => `, ${prefix} ${value.toLocaleString("en")}${unit}`);
}

function renderFieldTable(fields) {
  const renderRow = ({ name, schema, required }) =>
    h("tr", {},
      h("th", { scope: "row" }, h("code", {}, name)),
      h("td", {}, renderType(schema), describeLimits(schema)),
      h("td", { class: "muted" }, required ? "required" : "default" in schema && JSON.stringify(schema.default)),
      h("td", {}, renderMarkdown(schema.description)));
  return fields.length > 0 && h("table", {}, fields.map(renderRow));
}

const getJsonSchema = (message) => message?.content?.["application/json"]?.schema;

function renderRoute(path, method, { description, parameters = [], requestBody, responses }) {
  const [status, response] = Object.entries(responses)[0];
  const [requestSchema, responseSchema] = [requestBody, response].map(getJsonSchema);
  return h("section", {},
    h("h3", {}, h("code", {}, `${method.toUpperCase()} ${path}`)),
    renderMarkdown(description),
    renderFieldTable(parameters),
    requestSchema && h("p", {}, "JSON body: ", renderType(requestSchema)),
    h("p", {}, `Answers ${status}`, responseSchema && [" with ", renderType(responseSchema)]));
}

function renderSchema(id, { description, properties = {}, required = [] }) {
  const fields = Object.entries(properties).map(([name, schema]) => ({ name, schema, required: required.includes(name) }));
  return h("section", { id },
    h("h3", {}, id),
    description && h("p", { class: "docstring" }, description),
    renderFieldTable(fields));
}

document.querySelector("main").append(
  ...renderMarkdown(info.description),
  h("h2", {}, "Routes"),
  ...Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map((entry) => renderRoute(path, ...entry))),
  h("h2", {}, "Shapes"),
  ...Object.entries(components.schemas).map((entry) => renderSchema(...entry)),
);
