// Links a script with the declarations that it can reach, since Redis has no `require`.
//
// Redis builds every function and table of a script anew for each call, which takes most of the time of a short one. So
// modules become plain locals, constants are written out, and what only a function marked `---@rare` can reach is built when
// one of those is first called.
import { DEFAULT } from './module.mjs';

/** What a script can ask about the server. redis/script.ts declares them. */
const CONDITIONS = {
  oom: 'server__oom',
  'read-only': 'server__readOnly',
  'reply-limit': 'server__replyLimit',
};
const CONSTANT_NAME = /^[A-Z][A-Z_]*$/;

const isFunction = ({ values }) => values[0]?.type === 'FunctionDeclaration';

/**
 * @param find Gives the file that `require(path)` means in another.
 * @param keyAt Gives the Lua for a key, from its name and its place in KEYS.
 * @returns The `code`, its `keys` and `conditions` by name, and the `declarations` in it.
 */
export function link(script, find, keyAt = (_, place) => `KEYS[${place}]`) {
  const resolve = resolver(find);
  const dependenciesOf = ({ file, references }) =>
    references.flatMap((reference) => resolve(file, reference).variable?.declaration ?? []);

  /** In the order in which they can be evaluated. */
  function reachable(isFollowed) {
    const [seen, ordered] = [new Set(), []];
    (function visit(declaration) {
      for (const each of dependenciesOf(declaration)) {
        if (seen.has(each) || !isFollowed(each)) continue;
        seen.add(each);
        visit(each);
        ordered.push(each);
      }
    })(script.main);
    return ordered;
  }

  const all = reachable(() => true);
  const stored = all.filter((each) => !isConstant(each));
  const usualSet = new Set(reachable(({ isRare }) => !isRare));
  const usual = stored.filter((each) => usualSet.has(each));
  const rare = stored.filter((each) => !usualSet.has(each));
  const targets = [script.main, ...all].flatMap(({ file, references }) =>
    references.map((reference) => resolve(file, reference)),
  );
  const keys = [...new Set(targets.flatMap(({ key }) => key ?? []))];
  const names = nameVariables(stored);
  const entries = new Set();

  function isConstant(declaration) {
    const { variables, values, file, references } = declaration;
    return (
      variables.length === 1 &&
      CONSTANT_NAME.test(variables[0].name) &&
      /Literal|BinaryExpression|UnaryExpression/.test(values[0]?.type) &&
      references.every((each) => {
        const { variable } = resolve(file, each);
        return variable && isConstant(variable.declaration);
      })
    );
  }

  function textOfTarget({ key, isKeyCount, condition, variable }, isUsual) {
    if (key) return keyAt(key, keys.indexOf(key) + 1);
    if (isKeyCount) return String(keys.length);
    if (condition) return CONDITIONS[condition];
    if (!variable) return 'module__absent';
    if (!names.has(variable)) return `(${textsOf(variable.declaration, isUsual)[0]})`;
    if (!isUsual || usualSet.has(variable.declaration)) return names.get(variable);
    entries.add(names.get(variable));
    return `module__rare().${names.get(variable)}`;
  }

  function textsOf({ file, values, references }, isUsual) {
    const replacements = references.map((reference) => {
      const target = resolve(file, reference);
      return { range: target.range, text: textOfTarget(target, isUsual) };
    });
    return values.map((node) => (node.prefix ?? '') + file.textOf(node, replacements));
  }

  const namesOf = ({ variables }) => variables.map((variable) => names.get(variable));
  const declare = (locals) => (locals.length > 0 ? [`local ${locals.join(', ')}`] : []);
  const define = (declarations, isUsual) =>
    declarations
      .filter(({ values }) => values.length > 0)
      .map((each) => `${namesOf(each).join(', ')} = ${textsOf(each, isUsual).join(', ')}`);
  // Functions come first, since a value may be the result of one.
  const inOrder = (declarations) => [
    ...declarations.filter(isFunction),
    ...declarations.filter((each) => !isFunction(each)),
  ];

  const body = [...define(inOrder(usual), true), ...textsOf(script.main, true)];
  const loader = [
    'local module__loaded',
    'local function module__rare()',
    'if module__loaded then return module__loaded end',
    ...declare(rare.flatMap(namesOf)),
    ...define(inOrder(rare), false),
    `module__loaded = { ${[...entries].map((name) => `${name} = ${name}`).join(', ')} }`,
    'return module__loaded',
    'end',
  ];
  const absent = targets.some(({ isAbsent }) => isAbsent) ? ['module__absent'] : [];
  const lines = [
    ...declare([...absent, ...usual.flatMap(namesOf)]),
    ...(rare.length > 0 ? loader : []),
    ...body,
  ];
  const conditions = [...new Set(targets.flatMap(({ condition }) => condition ?? []))];
  return { code: lines.join('\n'), keys, conditions, declarations: all };
}

/** Gives the function that says what a reference in a file means, and which range of the source stands for it. */
function resolver(find) {
  const exportOf = (module, name) =>
    module.exports.get(name) ?? (module.basePath && exportOf(find(module, module.basePath), name));

  return (file, reference) => {
    const { node, member, path, table, variable } = reference;
    if (variable) return { variable, range: node.range };
    if (path in CONDITIONS) return { condition: path, range: node.range };
    const name = member?.identifier.name;
    if (path === 'keys' && name === 'count') return { isKeyCount: true, range: member.range };
    if (path === 'keys' && name) return { key: name, range: member.range };

    const module = table ?? (path === 'keys' ? undefined : find(file, path));
    if (module?.exports.has(DEFAULT))
      return { variable: module.exports.get(DEFAULT), range: node.range };
    if (!member) file.fail(node, 'a module is no value. Name one of its fields');
    const exported = exportOf(module, name);
    if (exported) return { variable: exported, range: member.range };
    if (!path?.startsWith('$') || !isTested(file, reference))
      file.fail(node, `${module.name} has no "${name}"`);
    return { isAbsent: true, range: member.range };
  };
}

/** A kind of queue may leave out a function of its parts only where the caller looks for it first. */
function isTested(file, { path, member }) {
  return [file.main ?? [], file.declarations]
    .flat()
    .flatMap(({ references }) => references)
    .some(
      (each) =>
        each.path === path &&
        each.member?.identifier.name === member.identifier.name &&
        !each.isCalled,
    );
}

/** Two underscores keep these names apart from those in the source. */
function nameVariables(declarations) {
  const [names, taken] = [new Map(), new Set()];
  for (const variable of declarations.flatMap(({ variables }) => variables)) {
    let name = `${variable.file.name.split('/').at(-1).replace(/\W/g, '_')}__${variable.name}`;
    while (taken.has(name)) name += '_';
    taken.add(name);
    names.set(variable, name);
  }
  return names;
}
