import { render } from "preact";

import { Shell } from "./shell/shell";
import "./style/theme.css";
import "./style/shell.css";
import "./style/parts.css";
import "./style/views.css";

render(<Shell />, document.body);
