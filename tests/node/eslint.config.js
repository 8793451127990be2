import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["src/web/page/*.js"], languageOptions: { globals: globals.browser } },
  { ignores: ["src/web/page/*.js"], languageOptions: { globals: globals.node } },
  // Parts of these run in the page.
  { files: ["tests/node/browser/*.js"], languageOptions: { globals: globals.browser } },
];
