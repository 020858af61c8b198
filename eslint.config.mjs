import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    files: ["perfkit-agent/src/**/*.js"],
    languageOptions: { globals: globals.browser },
  },
  {
    files: ["tests/programs/node/*.mjs"],
    languageOptions: { globals: globals.node },
  },
  {
    files: ["tests/browser/*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
