import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    files: ["perfkit-agent/src/**/*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
  },
];
