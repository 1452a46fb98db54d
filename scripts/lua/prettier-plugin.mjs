// Lets Prettier format Lua, by handing each file to StyLua.
import {
  Config,
  formatCode,
  IndentType,
  OutputVerification,
  QuoteStyle,
} from '@johnnymorganz/stylua';

function format(source, { printWidth, tabWidth }) {
  const config = Config.new();
  config.column_width = printWidth;
  config.indent_type = IndentType.Spaces;
  config.indent_width = tabWidth;
  config.quote_style = QuoteStyle.AutoPreferSingle;
  return formatCode(source, config, undefined, OutputVerification.Full);
}

export const languages = [{ name: 'Lua', parsers: ['lua'], extensions: ['.lua'] }];

export const parsers = {
  lua: {
    astFormat: 'lua',
    parse: (source) => ({ source }),
    locStart: () => 0,
    locEnd: ({ source }) => source.length,
  },
};

export const printers = { lua: { print: ({ node }, options) => format(node.source, options) } };
