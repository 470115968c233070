const method = document.getElementById("method");

function drawMap(id, classes) {
  const map = new DamageMap(document.getElementById(id), mapData.settings, {
    onChoose(building) {
      if (building !== null) map.leaflet.openPopup(make("span", {}, mapData.id[building]), toLatLng(map.buildings.pointOf(building)));
    },
  });
  map.setPoints(unpack(mapData.points, Float32Array));
  map.buildings.addOutlines(mapData.outlines);
  map.setClasses(unpack(classes, Uint8Array));
  return map;
}

const predicted = drawMap("predicted", mapData.called[method.value]), truth = drawMap("truth", mapData.destroyed);
let following = false;
for (const [leader, follower] of [[predicted, truth], [truth, predicted]]) {
  leader.leaflet.on("moveend", () => {
    if (following) return;
    following = true;
    follower.leaflet.setView(leader.leaflet.getCenter(), leader.leaflet.getZoom(), { animate: false });
    following = false;
  });
}
method.addEventListener("change", () => predicted.setClasses(unpack(mapData.called[method.value], Uint8Array)));
