// Reads one Lua file as the declarations that the linker can keep or leave out.
import luaparse from 'luaparse';
import { referencesIn, requiredPath } from './references.mjs';

const LAZY = '---@lazy';
/** The name under which a module that returns no table exports its value. */
export const DEFAULT = '';

/** A script, which starts with `#!lua`, or a module, which only declares and then returns. */
export class LuaFile {
  /** By name: `{ path }` for an import, `{ table }` for the table that it returns, and otherwise `{ variable }`. */
  #bindings = new Map();
  /** By name. A variable has its `file`, `name` and `declaration`. */
  exports = new Map();
  /** Each has its `variables`, the `values` given to them, the `references` in those, and `isLazy`. */
  declarations = [];
  /** The path of the module whose exports stand in for those that this one lacks. */
  basePath;

  constructor(name, source) {
    this.name = name;
    this.source = source;
    this.shebang = /^#!.*/.exec(source)?.[0];
    const { body, comments } = luaparse.parse(source, { luaVersion: '5.1', ranges: true });
    this.comments = comments;
    const statements = body.filter((statement) => !this.#readImport(statement));
    if (this.shebang)
      this.main = this.#declaration([], statements, { type: 'Chunk', body: statements });
    else this.#readModule(statements);
  }

  /** The source of a node, without its comments and with some ranges replaced. */
  textOf({ range: [start, end] }, replacements) {
    const edits = [...replacements, ...this.comments.map(({ range }) => ({ range, text: '' }))]
      .filter(({ range }) => range[0] >= start && range[1] <= end)
      .sort((a, b) => a.range[0] - b.range[0]);
    let text = '';
    for (const edit of edits) {
      text += this.source.slice(start, edit.range[0]) + edit.text;
      start = edit.range[1];
    }
    return text + this.source.slice(start, end);
  }

  fail(node, problem) {
    const line = this.source.slice(0, node.range[0]).split('\n').length;
    throw new Error(`${this.name}.lua:${line}: ${problem}`);
  }

  #readImport({ type, variables, init }) {
    const path = type === 'LocalStatement' && variables.length === 1 && requiredPath(init[0]);
    if (path) this.#bindings.set(variables[0].name, { path });
    return path;
  }

  #readModule(statements) {
    const last = statements.pop();
    if (last?.type !== 'ReturnStatement') throw new Error(`${this.name}.lua returns nothing`);
    const [returned] = last.arguments;
    for (const statement of statements) this.#readDeclaration(statement, returned.name);
    if (returned.type === 'TableConstructorExpression') this.#readTable(returned);
    else if (!this.#bindings.get(returned.name)?.table)
      this.#declare([this.#export(DEFAULT)], [returned], last);
  }

  #readDeclaration(statement, returnedName) {
    const { type, identifier, variables, init } = statement;
    if (type === 'FunctionDeclaration') {
      const variable = statement.isLocal ? this.#local(identifier) : this.#member(identifier);
      // The name is no part of the value, and must not hide the variable from the function's own body.
      const range = [identifier.range[1], statement.range[1]];
      const value = { ...statement, identifier: null, isLocal: false, range, prefix: 'function' };
      return this.#declare([variable], [value], statement);
    }
    if (type !== 'LocalStatement' && type !== 'AssignmentStatement')
      this.fail(statement, 'a module may only declare. Move this into a function');
    const isPairwise = init.length === variables.length;
    const groups = isPairwise
      ? variables.map((each, at) => [[each], [init[at]]])
      : [[variables, init]];
    for (const [names, values] of groups) {
      if (
        type === 'LocalStatement' &&
        names[0].name === returnedName &&
        this.#readTable(values[0])
      ) {
        this.#bindings.set(returnedName, { table: this });
        continue;
      }
      // A local is in scope only after its statement.
      const declaration = this.#declare([], values, statement);
      for (const name of names) {
        const variable = type === 'LocalStatement' ? this.#local(name) : this.#member(name);
        declaration.variables.push(Object.assign(variable, { declaration }));
      }
    }
  }

  /** Exports the fields of `{ … }` or of `setmetatable({ … }, { __index = base })`. Gives whether the node is either. */
  #readTable(node) {
    if (node?.base?.name === 'setmetatable') {
      this.basePath = this.#bindings.get(node.arguments[1].fields[0].value.name).path;
      return this.#readTable(node.arguments[0]);
    }
    if (node?.type !== 'TableConstructorExpression') return false;
    for (const field of node.fields) {
      if (field.type !== 'TableKeyString') this.fail(field, 'an export needs a plain name');
      this.#declare([this.#export(field.key.name)], [field.value], field);
    }
    return true;
  }

  #local({ name }) {
    const variable = { file: this, name };
    this.#bindings.set(name, { variable });
    return variable;
  }

  #member(node) {
    if (node.indexer !== '.' || !this.#bindings.get(node.base.name)?.table)
      this.fail(node, 'a module may assign only to the table that it returns');
    return this.#export(node.identifier.name);
  }

  #export(name) {
    const variable = { file: this, name };
    this.exports.set(name, variable);
    return variable;
  }

  #declare(variables, values, statement) {
    const isLazy = this.source.slice(0, statement.range[0]).trimEnd().endsWith(LAZY);
    const declaration = { ...this.#declaration(variables, values, ...values), isLazy };
    for (const variable of variables) variable.declaration = declaration;
    this.declarations.push(declaration);
    return declaration;
  }

  /** Names that are not bound here are Lua's own or Redis's, and are left alone. */
  #declaration(variables, values, ...roots) {
    const references = roots
      .flatMap(referencesIn)
      .map((use) => ({ ...use, ...this.#bindings.get(use.name) }))
      .filter(({ path, table, variable }) => path ?? table ?? variable);
    return { file: this, variables, values, references };
  }
}
