// Builds the page. Names reach it only as text nodes, never as markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} name a colour of `theme.css` */
export const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {string[]} names colours of `theme.css` */
export function legend(names) {
  return names.map((name) => {
    const swatch = element("i");
    swatch.style.background = `var(--${name})`;
    return element("span", {}, swatch, name);
  });
}

/**
 * Clears a canvas, and sizes it to be sharp on this screen.
 * @param {string} id
 * @param {number} height
 */
export function blankCanvas(id, height) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width };
}
