// Takes a photo: with a phone's own camera app, or in a dialog with a computer's webcam.
import { modal } from "./dialogs.js";
import { button, fileButton, fill, h } from "./dom.js";
import { empty, waiting } from "./states.js";

const TEXT = "Take a photo";

/** Nothing where the browser keeps the webcam from the page: on plain HTTP to another machine. */
export function cameraButton(onFiles) {
  if (matchMedia("(hover: none)").matches)
    return fileButton(TEXT, onFiles, "", { capture: "environment", accept: "image/*" });
  return navigator.mediaDevices && button(TEXT, () => webcamPhoto().then((file) => file && onFiles([file])));
}

async function webcamPhoto() {
  const stream = navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 1920 } } });
  const file = await modal(TEXT, (close) => viewfinder(stream, close), ".camera");
  stream.then((open) => open.getTracks().forEach((track) => track.stop())).catch(() => {});
  return file;
}

function viewfinder(stream, close) {
  const element = h(".rows", {}, waiting("Waiting for the camera. Allow it if your browser asks."));
  const video = h("video", { playsinline: true, "aria-label": "What the camera sees" });
  const shutter = button(
    "Use this view",
    () => {
      const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
      canvas.getContext("2d").drawImage(video, 0, 0);
      const name = `camera ${new Date().toLocaleString("sv").replaceAll(":", ".")}.jpg`;
      canvas.toBlob((blob) => close(new File([blob], name, { type: blob.type })), "image/jpeg", 0.92);
    },
    ".primary",
  );
  stream
    .then((open) => ((video.srcObject = open), video.play()))
    .then(() => (fill(element, video, shutter), shutter.focus()))
    .catch(() =>
      fill(
        element,
        empty("No camera can be used", "Check that one is connected, and that this page may use it."),
      ),
    );
  return element;
}
