// Markdown has already found the math, and wrapped it in \( \) or \[ \]. Without KaTeX it stays readable as TeX.
for (const element of window.katex ? document.querySelectorAll(".arithmatex") : []) {
  const tex = element.textContent.trim().slice(2, -2);
  katex.render(tex, element, { displayMode: element.tagName === "DIV", throwOnError: false });
}
