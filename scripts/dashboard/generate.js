// Writes the Grafana dashboard that the chart and the Compose file load. Edit panels.js, then run this.
import { writeFileSync } from "node:fs";
import { dashboardText } from "./dashboard.js";

writeFileSync(new URL("../../deploy/helm/files/dashboard.json", import.meta.url), dashboardText());
