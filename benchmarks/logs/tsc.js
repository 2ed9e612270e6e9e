// Reads one JSON string of TypeScript a line, and writes its errors and its JavaScript.
const ts = require("typescript");
const options = { lib: ["lib.es2024.d.ts"], target: ts.ScriptTarget.ES2024, strict: true, types: [] };
const host = ts.createCompilerHost(options);
const readLibrary = host.getSourceFile;
const libraries = new Map();

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const text = JSON.parse(line);
  host.getSourceFile = (name, version) => {
    if (name === "draft.ts") return ts.createSourceFile(name, text, version);
    if (!libraries.has(name)) libraries.set(name, readLibrary(name, version));
    return libraries.get(name);
  };
  const program = ts.createProgram(["draft.ts"], options, host);
  const file = program.getSourceFile("draft.ts");
  const syntax = program.getSyntacticDiagnostics(file);
  const errors = (syntax.length ? syntax : program.getSemanticDiagnostics(file)).map((error) => {
    const place = file.getLineAndCharacterOfPosition(error.start);
    const source = text.split("\n")[place.line].trim();
    return `${ts.flattenDiagnosticMessageText(error.messageText, " ")} At: ${source}`;
  });
  console.log(JSON.stringify({ errors, script: ts.transpile(text, options) }));
});
